"""The 702 measures of Yemini et al. 2013, Nature Methods 10:877, computed only on request.

They are defined on unsmoothed midlines. Only length, area and eigenworm amplitudes, which are
also in Tierpsy's set, use smoothed ones. Every signed angle is negative towards the ventral side.
"""
