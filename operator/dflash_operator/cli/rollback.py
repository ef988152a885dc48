import argparse

from dflash_operator.cli.plugin.arguments import add_request_arguments, add_revision_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_request_arguments(parser, "in service", "wait until the rollback is done")
    add_revision_argument(parser, "--to", "the good revision to return to; default: the one that served before")


def run(options: argparse.Namespace) -> int:
    from dflash_operator.cli.plugin import steering

    return steering.run("rollback", options)
