"""The pilot and the true counts of an algorithm whose author has written no formulas.

The pilot runs each strategy on samples, on simulated ranks, and `costmodel.sketching` infers a sketch from those dry
runs. The prediction is that sketch's. Plug-ins use this, and so does any family that has no pilot of its own.

    sample    the rows on which the dry runs are made
    trials    a strategy's dry runs, which are sized by what each has taken
    pilot     the pilot's result, from a sketch
    counts    the true values of the sketch's parameters in a finished run
"""
