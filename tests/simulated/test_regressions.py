def test_b5_a_controller_that_was_paused_fences_no_one_for_its_own_silence(sim, orders):
    end, controller = sim.image.end_offset, sim.machines[9].loop
    controller.set_paused(True)
    sim.run_for(20)
    controller.set_paused(False)
    sim.run_for(20)
    assert sim.image.end_offset == end
