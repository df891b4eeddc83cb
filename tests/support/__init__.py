"""What the tests share. The checks here use none of the product's code."""
