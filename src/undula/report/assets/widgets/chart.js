WIDGETS.chart = (holder, { traces, layout }) => plot(holder, traces, layout);
