"""What local workers import before they fork, so that the four of them pay for it once."""

import scipy.sparse.linalg  # noqa: F401

import shardfit.job
import shardfit.report.run_page  # noqa: F401
from shardfit.jit import compile_kernels

compile_kernels()
