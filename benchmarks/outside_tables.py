NOISY = 0.3


def report(rows: dict) -> str:
    return ""
