"""Fit body models to the frames in which worms coil or touch, where tracing fails.

`anchors` finds the frames with a reliable midline, and `bodies` learns each animal's model from
them. For each run of other frames (`episodes`), `passes` carries the models forwards and backwards
in time, and `segments` chooses between the results. Within one frame, `optimiser` refines poses,
`pose_search` and `beam_search` propose others, and `rendering` scores them.

To mend a midline that a person drew, `patches` cuts the worm from the frames again, and `carrying`
follows it through them.
"""
