// The drawing functions of analyses, by name. Each file of widgets/ adds one.
const WIDGETS = {};
WIDGETS.chart = (container, { traces, layout }) => plot(container, traces, layout);
