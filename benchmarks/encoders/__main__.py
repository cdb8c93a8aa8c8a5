from benchmarks.encoders import gaussian, held_out, protocol, swap
from benchmarks.harness import main_of_parts
from benchmarks.manual import DOCS

if __name__ == "__main__":
    parts = {"swap": swap, "held-out": held_out, "protocol": protocol, "gaussian": gaussian}
    main_of_parts("encoders", parts, DOCS / "encoder-benchmarks.md")
