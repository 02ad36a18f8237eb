"""Infer a sketch from the dry runs of a program whose author has written no formula, or only a part of one.

observing    what one superstep of each label did in each dry run
counted      laws for what is counted: supersteps, groups, arrays, the units of kernels, and memory
timed        laws for the time outside kernels, which is noisy
rates        the rates of kernels, as timed in the dry runs or as a sketch gives them
drafting     the sketch that has those laws
"""
