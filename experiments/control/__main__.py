"""python -m flowshift.experiments.control NAME"""

from argparse import ArgumentParser

from flowshift.experiments.control import priority, search, skew, steps, surge


def main() -> None:
    parser = ArgumentParser(description="Compare the policies, and print tables in Markdown.")
    parser.add_argument("name", choices=["steps", "skew", "uniform", "priority", "search", "surge"])
    parser.add_argument("--seeds", type=int, default=10, choices=range(1, 1001), metavar="N")
    arguments = parser.parse_args()
    match arguments.name:
        case "steps":
            steps.main(arguments.seeds)
        case "skew":
            skew.simulated(arguments.seeds)
        case "uniform":
            skew.measured()
        case "priority":
            priority.main()
        case "surge":
            surge.main()
        case "search":
            search.main(arguments.seeds)


if __name__ == "__main__":
    main()
