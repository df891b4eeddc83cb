"""What a chain costs, and how many cores a load needs."""
