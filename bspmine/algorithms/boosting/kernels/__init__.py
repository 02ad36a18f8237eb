"""The compiled code of boosting. It takes arrays and fills arrays, and knows nothing of ranks or files."""

WORKLOAD = "bspmine.algorithms.boosting.workload:boosting"
GPU_FORMS = "bspmine.algorithms.boosting.kernels.gpu.blocks"
