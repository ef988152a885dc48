"""The kinds of panel that the dashboards share, and their common frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATA_SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
DEPLOYMENT_UID = "dflash-deployment"
TAG = "dflash"
# In pixels. At Grafana's default of 150, ten columns do not fit on a laptop's screen.
_NARROWEST_COLUMN = 90


@dataclass(frozen=True)
class Line:
    query: str
    legend: str
    dashed: bool = False


@dataclass(frozen=True)
class Column:
    title: str
    query: str
    unit: str = "none"
    decimals: int = 0


def frame(uid: str, title: str, description: str, *, many: bool) -> dashboard.Dashboard:
    """`many` lets the variables choose more than one resource."""
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    other = dashboard.DashboardLink("DFlash").type(models.DashboardLinkType.DASHBOARDS).tags([TAG]).keep_time(True)
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags([TAG])
        .time("now-3h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(other)
        .with_variable(source)
        .with_variable(_variable("namespace", "label_values(dflash_phase, namespace)", many))
        .with_variable(_variable("resource", 'label_values(dflash_phase{namespace=~"$namespace"}, name)', many))
    )


def _variable(name: str, query: str, many: bool) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATA_SOURCE)
        .query(query)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    if not many:
        return variable
    # Unlike .* this leaves out the engines that are not the operator's, which have no `name`.
    everything = models.VariableOption(selected=True, text="All", value="$__all")
    return variable.multi(True).include_all(True).all_value(".+").current(everything)


def graph(title: str, description: str, unit: str, *lines: Line, span: int = 12) -> timeseries.Panel:
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(DATA_SOURCE)
        .span(span)
        .height(8)
        .unit(unit)
        .min(0)
        .span_nulls(False)
        .legend(legend())
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
    )
    for reference, line in zip(ascii_uppercase, lines, strict=False):
        panel.with_target(_query(reference, line.query).range().legend_format(line.legend))
        if line.dashed:
            dashes = models.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [10, 10]})
            red = models.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": "red"})
            panel.override_by_query(reference, [dashes, red])
    return panel


def number(title: str, description: str, query: str, colors: Mapping[int, str], span: int) -> stat.Panel:
    """Build a panel with one number. `colors` maps the lowest value of each range to its colour."""
    steps = [models.Threshold(least or None, color) for least, color in colors.items()]
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(DATA_SOURCE)
        .span(span)
        .height(4)
        .with_target(_query("A", query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(styles.BigValueGraphMode.NONE)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.THRESHOLDS))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def words(title: str, description: str, query: str, text: str, colors: Mapping[int, str], span: int) -> stat.Panel:
    """Shows the labels of what the query finds."""
    return (
        number(title, description, query, colors, span)
        .targets([_query("A", query).instant().legend_format(text)])
        .text_mode(styles.BigValueTextMode.NAME)
    )


def listing(
    title: str, description: str, rows: str, labels: Sequence[str], *columns: Column, sort_by: str | None = None
) -> table.Panel:
    """One row for each series of `rows`, by rising value unless `sort_by` names a column. All have the same labels."""
    queries = [rows, *(column.query for column in columns)]
    # Grafana names the values after their query only when there are several.
    values = [f"Value #{reference}" for reference in ascii_uppercase[: len(queries)]] if columns else ["Value"]
    titles = {label: label.capitalize() for label in labels}
    titles |= {value: column.title for value, column in zip(values[1:], columns, strict=True)}
    fields = {shown: field for field, shown in titles.items()}
    layout = {
        "excludeByName": dict.fromkeys(["Time", "Value", values[0]], True),
        "indexByName": {field: index for index, field in enumerate(titles)},
        "renameByName": titles,
    }
    panel = (
        table.Panel()
        .title(title)
        .description(description)
        .datasource(DATA_SOURCE)
        .span(24)
        .height(8)
        .min_width(_NARROWEST_COLUMN)
        .targets([snapshot(reference, query) for reference, query in zip(ascii_uppercase, queries, strict=False)])
        .with_transformation(transformation("merge"))
        .with_transformation(transformation("sortBy", sort=[{"field": fields[sort_by] if sort_by else values[0]}]))
        .with_transformation(transformation("organize", **layout))
    )
    for column in columns:
        formats = {"unit": column.unit, "decimals": column.decimals}
        panel.override_by_name(column.title, [models.DynamicConfigValue(*each) for each in formats.items()])
    return panel


def legend() -> common.VizLegendOptions:
    return common.VizLegendOptions().show_legend(True)


def snapshot(reference: str, query: str) -> Builder[Dataquery]:
    """The query's result at the end of the time range, with a column for each label."""
    return _query(reference, query).instant().format(PromQueryFormat.TABLE)


def transformation(kind: str, **options: object) -> models.DataTransformerConfig:
    return models.DataTransformerConfig(id_val=kind, options=options)


def _query(reference: str, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(reference).datasource(DATA_SOURCE).expr(query)
