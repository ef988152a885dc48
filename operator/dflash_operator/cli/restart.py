import argparse

from dflash_operator.cli.plugin.arguments import add_request_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_request_arguments(parser, "in service", "wait until every pod is new and ready")


def run(options: argparse.Namespace) -> int:
    from dflash_operator.cli.plugin import steering

    return steering.run("restart", options)
