from benchmarks.harness import main_of_parts
from benchmarks.speed import commands, environments, networks, reading

if __name__ == "__main__":
    main_of_parts(
        "speed", {"commands": commands, "environments": environments, "networks": networks, "reading": reading}
    )
