from takeover.study.event_log import iter_setting_differences


def test_setting_differences_number_list_items_from_one():
    old = {"protocol": [{"step": "consent"}, {"duration_s": 30}]}
    new = {"protocol": [{"step": "consent"}, {"duration_s": 60}]}
    assert list(iter_setting_differences(old, new)) == [("protocol.2.duration_s", "30", "60")]


def test_setting_differences_include_an_added_key_whose_value_is_zero():
    assert list(iter_setting_differences({"cue": {}}, {"cue": {"volume": 0}})) == [("cue.volume", "None", "0")]
