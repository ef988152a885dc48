import argparse

from dflash_operator.cli.plugin.arguments import add_request_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_request_arguments(parser, "the candidate", "wait until the stable revision alone serves")


def run(options: argparse.Namespace) -> int:
    from dflash_operator.cli.plugin import steering

    return steering.run("abort", options)
