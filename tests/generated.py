"""The files that are generated from the code. `make generate` writes them, and a test fails when one is stale."""

from pathlib import Path

from dflash_operator.api.crd import build_crd, render_crd, schema_of
from dflash_operator.api.names import GROUP, PLURAL
from dflash_operator.api.site import Site
from dflash_operator.kube.metrics import COUNTERS, GAUGES
from dflash_operator.preflight import manual

ROOT = Path(__file__).parents[1]

REFERENCE = """\
# Reference

<!-- Generated from the models by `make generate`. -->

A `DFlashDeployment` (`serving.dflash.dev/v1alpha1`, short name `dfd`) needs only a target; [examples/](../examples)
has whole manifests. Its name is also its Service's. `kubectl explain dfd.spec` shows the same descriptions.

## spec

{spec}

## status

{status}

## Site settings

The YAML file of `dflashctl operator --settings`.

{site}

## Metrics

The operator serves these at `/metrics`, each with the labels `namespace` and `name`, and removes them with their
resource. There are also `dflash_reconcile_duration_seconds` and the usual `process_*` metrics.

| Metric | More labels | Meaning |
|---|---|---|
{metrics}
"""


def files():
    return {
        ROOT / "crds" / f"{PLURAL}.{GROUP}.yaml": render_crd(),
        ROOT / "docs" / "reference.md": reference(),
        ROOT / "docs" / "findings.md": manual.page(),
    }


def reference():
    resource = build_crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    site = schema_of(Site, for_users=False)
    for name, default in Site(jobImage="-").to_json().items():
        if name != "jobImage" and default != []:
            site["properties"][name]["default"] = default
    metrics = (
        f"| `{name}` | {', '.join(f'`{label}`' for label in labels)} | {meaning} |"
        for name, (meaning, labels) in (GAUGES | COUNTERS).items()
    )
    return REFERENCE.format(
        spec=table(resource["spec"]), status=table(resource["status"]), site=table(site), metrics="\n".join(metrics)
    )


def table(schema):
    return "\n".join(["| Field | Type | Meaning |", "|---|---|---|", *rows(schema, "", {})])


def rows(schema, prefix, seen):
    for name, field in schema.get("properties", {}).items():
        path, inner = prefix + name, field.get("items", field)
        kind = " or ".join(f"`{value}`" for value in field.get("enum", ())) or field.get("type", "string")
        default = f" Default: `{field['default']}`." if "default" in field else ""
        shape = repr(inner.get("properties"))
        if "properties" in inner and shape in seen:
            yield f"| `{path}` | as `{seen[shape]}` | {field['description']} |"
            continue
        seen[shape] = path
        yield f"| `{path}` | {kind} | {field['description']}{default} |"
        yield from rows(inner, f"{path}[]." if "items" in field else f"{path}.", seen)


if __name__ == "__main__":
    for path, content in files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
