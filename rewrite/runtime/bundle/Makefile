# Your own program needs the same: onnx_rewrite.h, and -lonnx_rewrite.
CFLAGS ?= -O2

example: example.c onnx_rewrite.h
	$(CC) $(CFLAGS) -o $@ example.c $(LDFLAGS) -L. -lonnx_rewrite -Wl,-rpath,'$$ORIGIN' -lm

clean:
	rm -f example

.PHONY: clean
