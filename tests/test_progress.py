from latent_actions.runtime.progress import progress_bar


def test_only_lasting_bars_that_moved_leave_a_line(capsys):
    for title, lasting, steps in (("kept", True, 3), ("minor", False, 3), ("refused", True, 0), ("also", True, 1)):
        with progress_bar(title, 3, True, lasting=lasting) as advance:
            advance(steps)
    assert [line.split()[:1] for line in capsys.readouterr().err.splitlines()] == [["kept"], ["also"]]


def test_a_bar_that_stops_early_shows_no_time_to_go(capsys):
    with progress_bar("work", 1_000_000, True) as advance:
        advance(8)
    assert capsys.readouterr().err.split()[-2:] == ["8/8", "0:00:00"]
