from edge_tuner.schema.units import format_token_rate
from tests.gui.test_tune_page import forecast_of
from tests.support.window import pick


def mode_actions(window):
    picker = window.top_bar.device
    picker.menu().aboutToShow.emit()
    is_offered = any(action.text() == "Power mode" for action in picker.menu().actions())
    actions = picker.submenus["Power mode"].actions() if is_offered else []
    return {action.text().partition("\t")[0]: action for action in actions}


def test_the_device_menu_chooses_a_profiles_mode_and_the_prediction_follows(qtbot, window):
    document = window.document
    assert not mode_actions(window)
    pick(qtbot, window, window.top_bar.device, "Jetson Orin Nano")
    fastest = forecast_of(qtbot, window).one_user
    assert mode_actions(window)["MAXN_SUPER"].isChecked()
    mode_actions(window)["7W"].trigger()
    qtbot.waitUntil(lambda: document.project.power_mode == "7W")
    assert forecast_of(qtbot, window).one_user.likely < fastest.likely
    assert {cpu for engine in document.setup.plan.engines for cpu in engine.cpus} == {0, 1, 2, 3}
    assert window.top_bar.device.accessibleDescription() == "7W"
    card = window.plan_page.prediction
    assert card.figures["One user"].likeliest.text() == format_token_rate(card.forecast.one_user.likely)
    pick(qtbot, window, window.top_bar.device, "Raspberry Pi 5")
    assert document.project.power_mode == ""
    document.history.undo()
    assert document.setup.plan.device.power_mode == "7W"
