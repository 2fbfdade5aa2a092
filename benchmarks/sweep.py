"""Time and peak memory of the whole 256-width check, from the command line."""

from pathlib import Path

from processes import COST_HEADINGS, median_cost

SOURCE = Path(__file__).parent.parent / "examples" / "softmax_tail.mlir"
ROUNDS = 5


def main():
    print(f"xasc check --sweep n=1..256, median of {ROUNDS}; the aim is about 1.5 s and 300 MB")
    print(f"{'':26}{COST_HEADINGS}")
    for pipeline in ("asc-compile", "asc-compile{pack=groups}"):
        arguments = ["check", SOURCE, "-p", pipeline, "--sweep", "n=1..256"]
        print(f"{pipeline:26}{median_cost(arguments, ROUNDS)}")


if __name__ == "__main__":
    main()
