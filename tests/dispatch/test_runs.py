from qq.dispatch import runs


def test_ids_of_one_second_differ_and_sort_as_they_were_made():
    made = [runs.new_id() for _ in range(1000)]
    assert made == sorted(set(made))
