"""Opens the libraries that it is given as PyTorch opens ROCm's, and calls the last of them."""

import ctypes
import os
import sys

libraries = [ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL) for path in sys.argv[1:]]
os.chdir("/")
print("sums:", libraries[-1].twos(10), libraries[-1].threes(10))
