import sys

# The working directory goes back on the path once our own imports are done.
here = [sys.path.pop(0)] if sys.path[0] == "" else []
for name, size in zip(sys.argv[1::2], sys.argv[2::2]):
    module = sys.modules[name] = type(sys)(name)
    exec(compile(sys.stdin.buffer.read(int(size)), "<sandboxd>", "exec"), vars(module))
module.main(here)
