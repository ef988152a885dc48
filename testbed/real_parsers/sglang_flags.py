"""The parser of `sglang serve`. See describe.py."""

import argparse

from testbed.real_parsers.describe import actions_of, answer, changed, row_of
from testbed.real_sglang.hollow import hollow_out_dependencies


def main():
    from sglang.srt.server_args import ServerArgs

    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    rows = [row_of(action, flags) for action, flags in actions_of(parser).items()]
    defaults = vars(parser.parse_args(["--model-path=m"]))
    answer(rows, lambda arguments: changed(vars(parser.parse_args(["--model-path=m", *arguments])), defaults))


if __name__ == "__main__":
    hollow_out_dependencies()
    main()
