"""The cost of each strategy, under the labels of its supersteps, for the settings of a job."""
