from lanewise.bench import Call, Way


def test_every_call_is_made_in_order_on_every_pass() -> None:
    log: list[int] = []
    Way(Call(log.append, 1), Call(log.append, Call(len, log))).repeat(3)
    assert log == [1, 1, 1, 3, 1, 5]


def test_the_result_is_the_last_return_value_unless_read_says_otherwise() -> None:
    assert Way(Call(int, "11", base=2)).result(lambda: None) == 3
    assert Way(Call(divmod, 7, 2), read=lambda pair: pair[1]).result(lambda: None) == 1
