// The drawing functions of analyses, by name. A script in an analysis's folder adds its own.
const WIDGETS = {};
WIDGETS.chart = (container, { traces, layout }) => plot(container, traces, layout);
