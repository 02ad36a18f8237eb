"""Measure a machine, and keep the measurements as its profile.

`machine.calibrate` runs on every rank, and calls `exchanges`, `nodes`, `kernels`, `gpus` and `startup` in turn.
`profiles` starts those ranks or finds a stored profile. `bspmine.machines` has the ones that need no measuring.
"""
