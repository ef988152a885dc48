"""How long the plugin's --help takes: python -m benchmarks.help_speed"""

import statistics
import sys

from benchmarks.measuring import measure, print_machine, report, script

_RUNS = 11


def main() -> int:
    print_machine()
    print(f"medians of {_RUNS} runs, process start included")
    met = []
    for words in (("--help",), ("status", "--help"), ("history", "--help"), ("retry", "--help")):
        seconds = statistics.median(measure(script("kubectl-dflash"), *words).seconds for _ in range(_RUNS))
        met.append(report(f"kubectl-dflash {' '.join(words)}, under 0.3 s", f"{seconds:.2f} s", is_met=seconds < 0.3))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
