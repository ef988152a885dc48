import argparse

from dflash_operator.cli.plugin.arguments import add_resource_arguments, add_watch_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_resource_arguments(parser)
    add_watch_arguments(parser)


def run(options: argparse.Namespace) -> int:
    from dflash_operator.cli.plugin import commands

    return commands.run_on_cluster(options, commands.retry, may_read_by_patch=True)
