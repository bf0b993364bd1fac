"""What a library needs beside its kernels: guards, a choice of CPU, and weights in place."""
