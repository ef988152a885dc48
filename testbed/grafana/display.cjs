// Reads [{panel, frames}] as JSON, and prints what each panel would show: {column: [text of each cell]}.
const { JSDOM } = require("jsdom");

// The library expects a browser when it loads.
const { window } = new JSDOM("", { url: "http://localhost", pretendToBeVisual: true });
Object.assign(globalThis, { window, document: window.document });

console.info = console.log = console.error; // Standard output is for the result.
const grafana = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

// Grafana's application registers these two lists. The work is done by the library.
grafana.standardTransformersRegistry.setInit(() =>
  Object.values(grafana.standardTransformers)
    .filter((each, index, all) => all.findIndex((other) => other.id === each.id) === index)
    .map((transformation) => ({ id: transformation.id, name: transformation.id, transformation })),
);
const option = (id, shouldApply) => ({ id, path: id, name: id, process: (value) => value, shouldApply });
const isNumber = (field) => field.type === grafana.FieldType.number;
const fieldConfigRegistry = new grafana.FieldConfigOptionsRegistry(() => [
  ...["unit", "noValue", "mappings"].map((id) => option(id, () => true)),
  ...["min", "max", "decimals"].map((id) => option(id, isNumber)),
]);

async function display({ panel, frames }) {
  const data = await lastValueFrom(
    grafana.transformDataFrame(panel.transformations ?? [], frames.map(grafana.toDataFrame)),
  );
  const shown = grafana.applyFieldOverrides({
    data,
    fieldConfig: { defaults: {}, overrides: [], ...panel.fieldConfig },
    fieldConfigRegistry,
    replaceVariables: (text) => text,
    theme: grafana.createTheme(),
  });
  const columns = shown.flatMap((frame) =>
    frame.fields.map((field) => [
      grafana.getFieldDisplayName(field, frame, shown),
      field.values.map((value) => grafana.formattedValueToString(field.display(value))),
    ]),
  );
  return Object.fromEntries(columns);
}

const panels = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
Promise.all(panels.map(display)).then((all) => process.stdout.write(JSON.stringify(all), () => process.exit()));
