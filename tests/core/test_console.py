import pytest

from cwcn.core.command_line import Commands, add_overrides, whole_number


@pytest.mark.parametrize(
    "words",
    [
        ["DATA.JSON", "--out", "RUN.V2", "--seeds", "0", "1", "--recipes", "a", "b A.B 1", "SOLVER.MAX_ITER", "-4"],
        ["DATA.JSON", "--recipes", "a", "b A.B 1", "--seeds", "0", "1", "SOLVER.MAX_ITER", "-4", "--out", "RUN.V2"],
        ["--out=RUN.V2", "DATA.JSON", "SOLVER.MAX_ITER", "-4", "--seeds", "0", "1", "--recipes", "a", "b A.B 1"],
    ],
)
def test_overrides_may_follow_an_option_that_takes_a_list(words):
    commands, seen = Commands("program", ""), {}
    command = commands.add("go", lambda options: seen.update(vars(options)), "")
    command.add_argument("data")
    command.add_argument("--out")
    command.add_argument("--seeds", type=whole_number(0), nargs="+")
    command.add_argument("--recipes", nargs="+")
    add_overrides(command)
    assert commands.run(["go", *words]) == 0
    assert (seen["data"], seen["out"], seen["seeds"]) == ("DATA.JSON", "RUN.V2", [0, 1])
    assert (seen["recipes"], seen["overrides"]) == (["a", "b A.B 1"], ["SOLVER.MAX_ITER", "-4"])
