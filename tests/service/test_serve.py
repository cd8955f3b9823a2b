def test_smoke(deployment):
    j = deployment.finish("emit('best', text='x=1')")
    print(j)
    assert j["status"] == "done"
    assert deployment.parts[0].stop() == 0


def test_team(make_team):
    t = make_team()
    api, [w] = t.team()
    j = t.finish()
    assert j["status"] == "done"
    assert w.stop() == 0
    assert api.stop() == 0
