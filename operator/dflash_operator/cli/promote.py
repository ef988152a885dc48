import argparse

from dflash_operator.cli.plugin.arguments import add_request_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_request_arguments(parser, "the candidate", "follow it to its canary or into service")


def run(options: argparse.Namespace) -> int:
    from dflash_operator.cli.plugin import steering

    return steering.run("promote", options)
