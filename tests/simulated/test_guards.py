"""For each guard, a schedule that is safe with it and breaks an invariant without it.

Unless a schedule says otherwise: replicas [1, 2, 3], led by 1, with min.insync.replicas=2.
"""

import pytest

from floodmark.protocol import messages, private
from floodmark.sim.clients import BROKER_PORT
from floodmark.sim.history import Violation
from floodmark.sim.network import Kind
from tests.support.guards import GUARDS
from tests.support.operating import configure, elect, move

LAG_PERIOD = 46
SCHEDULES = {}


def schedule(guard, *breaks, **options):
    return lambda steps: SCHEDULES.setdefault(guard, (steps, breaks, options))


def play(simulate, guard, waived=("S15", "S16")):
    """Those two would tell of a missing guard before the schedule has shown the harm."""
    steps, _, options = SCHEDULES[guard]
    sim = simulate(**options)
    sim.invariants.waived.update(waived)
    orders = sim.create_partition()
    orders.commit(b"safe")
    sim.run_for(0.01)
    steps(sim, orders)
    sim.release(*sim.fabric.holds)
    sim.restart(*(each for each, machine in sim.machines.items() if machine.node is None))
    orders.await_agreement()
    orders.commit(b"last")
    return orders.await_agreement()


@pytest.mark.parametrize("guard", GUARDS)
def test_a_schedule_loses_nothing_with_its_guard(simulate, guard):
    values = play(simulate, guard)
    assert (values[0], values[-1]) == (b"safe", b"last")


@pytest.mark.parametrize("guard", GUARDS)
def test_a_schedule_breaks_an_invariant_without_its_guard(simulate, guard):
    with GUARDS[guard](), pytest.raises(Violation) as caught:
        play(simulate, guard)
    assert caught.value.invariant in SCHEDULES[guard][1]


def hold_proposals(sim, *, requests=True):
    ends = (1, None) if requests else (None, 1)
    return sim.hold(*ends, api=messages.ALTER_PARTITION, requests=requests)


def await_held(sim, rule):
    sim.run_until(lambda: sim.fabric.held(rule))
    return rule


def only_3_copies_a_write(sim, orders):
    """Return the rule that holds 3's next fetch, which would report the write."""
    sim.hold(1, 2, messages.FETCH, BROKER_PORT, requests=False)
    next_fetch = sim.hold_fetches(3)
    orders.write(b"x", acks=1)
    return await_held(sim, next_fetch)


def leadership_goes_to_2_and_back(sim, orders):
    """Meanwhile 3 truncates the write that only it copied, and 1 keeps it."""
    sim.hold(1, 2, messages.FETCH, BROKER_PORT, requests=True)
    assert not move(orders, [2, 1, 3], through=2)
    assert not elect(orders, through=2)
    sim.run_until(lambda: orders.values_on(3) == [b"safe"])
    sim.hold_fetches(3)
    sim.crash(2)
    assert orders.state.leader == 1


@schedule("G1", "S1", voters=(7, 8, 9))
def a_voter_loses_power_between_two_candidates(sim, _):
    def standing(voter):
        quorum = sim.machines[voter].node.quorum
        return quorum and quorum.state.epoch > epoch and quorum.state.durable.voted_for == voter

    def hold_candidacy(voter):
        host = f"node{voter}"
        return sim.fabric.hold(
            lambda packet: packet.kind is Kind.CONNECT and packet.source == host and standing(voter)
        )

    sim.run_for(1)
    epoch = sim.quorum(9).state.epoch
    for voter in sim.voters:
        sim.machines[voter].kill()
    sim.hold(7, 8), sim.hold(8, 7), sim.hold(9, api=messages.VOTE, requests=True)
    # Fetches would tell 9 of the new epoch before both have had its pre-vote.
    sim.hold(api=messages.FETCH)
    first, second = hold_candidacy(7), hold_candidacy(8)
    pre_votes = sim.hold(8, api=messages.VOTE, requests=True)
    for voter in sim.voters:
        sim.machines[voter].start()
    sim.run_until(lambda: standing(7))
    sim.release(pre_votes)
    sim.run_until(lambda: standing(7) and standing(8))
    sim.release(first)
    sim.run_until(lambda: sim.controller() == 7)
    sim.isolate(7)
    sim.machines[9].power_off(torn=False)
    sim.machines[9].start()
    sim.run_for(0.05)
    sim.release(second)
    sim.run_for(0.5)


@schedule("G2", "S1", voters=(7, 8, 9))
def a_voter_loses_power_after_its_copy_made_a_majority(sim, _):
    leader = sim.controller()
    copier, behind = (each for each in sim.voters if each != leader)
    late = sim.hold_metadata(behind)
    sim.create_partition(name="other")
    sim.machines[copier].power_off(torn=False)
    sim.isolate(leader)
    sim.lose(late)
    sim.machines[copier].start()
    sim.run_until(lambda: sim.controller() != leader)


@schedule("G3", "S5", "S8")
def a_wiped_leader_returns_before_it_is_fenced(sim, _):
    sim.hold(9, 1, port=BROKER_PORT)
    sim.machines[1].wipe()
    sim.machines[1].start()
    sim.run_for(3)


@schedule("G4", "S5")
def an_eligible_replica_is_wiped(sim, orders):
    orders.push_out(3), orders.push_out(2)
    sim.machines[2].wipe()
    sim.restart(2)


@schedule("G5", "S8")
def a_deposed_leader_follows_past_its_parked_write(sim, orders):
    isolated = sim.isolate(1)
    parked = orders.send(b"stranded")
    sim.run_until(lambda: orders.leads(2))
    orders.commit(b"other")
    sim.release(isolated)
    assert not sim.finish(parked).acknowledged


@schedule("G6", "S5")
def a_fetch_arrives_two_leader_epochs_late(sim, orders):
    delayed = sim.keep_holding(only_3_copies_a_write(sim, orders))
    leadership_goes_to_2_and_back(sim, orders)
    sim.run_until(lambda: orders.leads(1))
    # The rule that holds 3's newer fetches would catch this one too.
    [packet] = sim.fabric.held(delayed)
    packet.api_key = -1
    sim.release(delayed)
    sim.run_for(0.1)


@schedule("G7", "S5")
def a_diverging_fetch_names_the_offset_of_another_write(sim, orders):
    fetches = only_3_copies_a_write(sim, orders)
    sim.crash(1)
    orders.write(b"y", acks=1)
    sim.release(fetches)


@schedule("G8", "S5")
def a_write_comes_while_the_isr_is_under_the_minimum(_, orders):
    orders.push_out(3), orders.push_out(2)
    orders.write(b"unsafe", acks=1)


@schedule("G9", "S4", "S5")
def the_leader_does_not_hear_that_an_addition_was_accepted(sim, orders):
    lagging = orders.push_out(3)
    hold_proposals(sim, requests=False), sim.hold_metadata(1)
    sim.release(lagging)
    orders.await_isr(1, 2, 3)
    sim.hold_fetches(3)
    orders.write(b"x", to=1, timeout=LAG_PERIOD)


@schedule("G10", "S4", "S5")
def a_removal_is_delayed(sim, orders):
    proposals = hold_proposals(sim)
    await_held(sim, sim.hold_fetches(3))
    orders.write(b"lag", acks=1)
    await_held(sim, proposals)
    orders.write(b"x", timeout=1)


@schedule("G11", "S5")
def a_replica_reaches_only_a_new_leaders_stale_high_watermark(sim, orders):
    lagging = await_held(sim, sim.hold_fetches(3))
    orders.write(b"x", acks=1)
    sim.run_until(lambda: orders.replica(2).log.end_offset == 2)
    sim.hold_fetch_replies(2)
    sim.run_until(lambda: orders.replica(1).high_watermark == 2)
    sim.crash(1)
    sim.run_until(lambda: orders.leads(2))
    sim.hold_fetch_replies(3)
    sim.release(lagging)
    sim.run_for(2)


@schedule("G12", "S4", "S5")
def a_copy_of_an_old_addition_arrives(sim, orders):
    lagging, proposals = orders.push_out(3), hold_proposals(sim)
    sim.release(lagging)
    copy = sim.keep_holding(await_held(sim, proposals))
    orders.await_isr(1, 2, 3)
    orders.push_out(3)
    orders.commit(b"x")
    sim.release(copy)
    sim.run_for(0.1)


@schedule("G13", "S5")
def an_addition_arrives_after_its_replica_was_wiped(sim, orders):
    lagging, proposals = orders.push_out(3), hold_proposals(sim)
    sim.release(lagging)
    await_held(sim, proposals)
    sim.machines[3].wipe()
    sim.hold_fetches(3)
    sim.restart(3)
    sim.release(proposals)
    sim.run_for(0.1)


@schedule("G14", "S4", "S5")
def the_retry_of_an_accepted_addition_is_refused(sim, orders):
    lagging, replies = orders.push_out(3), hold_proposals(sim, requests=False)
    sim.hold_metadata(1)
    sim.release(lagging)
    await_held(sim, replies)
    sim.hold_fetches(3)
    sim.lose(replies)
    orders.write(b"x", to=1, timeout=LAG_PERIOD)


@schedule("G15", "S2", "S4", "S5")
def the_isr_regains_its_minimum_without_the_eligible_replica(sim, orders):
    lagging = orders.push_out(3)
    orders.push_out(2)
    sim.release(lagging)
    orders.await_isr(1, 3)
    orders.commit(b"x")


@schedule("G16", "S5")
def a_wiped_replica_reports_first(sim, _):
    for broker in (1, 2, 3):
        sim.crash(broker)
    sim.hold(2, api=private.REPORT_LOGS, requests=True)
    sim.machines[3].wipe()
    sim.restart(2, 3)
    sim.run_for(6)


@schedule("G17", "S5")
def a_leader_sees_two_elections_in_one_image(sim, orders):
    sim.release(only_3_copies_a_write(sim, orders))
    sim.run_until(lambda: orders.replica(1).leadership.followers[3].position == 2)
    stale = sim.hold_metadata(1)
    leadership_goes_to_2_and_back(sim, orders)
    sim.release(stale)
    sim.run_until(lambda: orders.leads(1))


@schedule("G18", "S7")
def a_move_would_leave_one_replica_in_sync(sim, orders):
    orders.push_out(2)
    orders.commit(b"x")
    assert not move(orders, [1, 2])
    sim.machines[1].wipe()


def cut_all_power(sim):
    sim.invariants.cut_together.update(sim.brokers)
    for broker in sim.brokers:
        sim.machines[broker].power_off(torn=False)
    for broker in sim.brokers:
        sim.machines[broker].drive.longest_sync = 0.001
        sim.machines[broker].start()


@schedule("G19", "S5", "S7", log_sync_before_commit="true")
def the_only_replica_in_sync_loses_power(sim, orders):
    assert not configure(sim, "orders", min_insync_replicas=1)
    orders.push_out(2)
    orders.push_out(3)
    sim.machines[1].drive.longest_sync = 1
    # The end of the first write's sync must not commit the second.
    orders.send(b"first")
    sim.run_until(lambda: b"first" in orders.values_on(1))
    orders.commit(b"x")
    cut_all_power(sim)


@schedule("G20", "S5", "S7", log_sync_before_commit="true")
def followers_take_over_and_lose_power(sim, orders):
    for each in (2, 3):
        sim.machines[each].drive.longest_sync = 5
    orders.commit(b"x")
    sim.crash(1)
    cut_all_power(sim)


@schedule("G21", "S8")
def a_bit_flips_in_the_leaders_log(sim, orders):
    sim.machines[1].drive.flip(f"{orders.directory}/{0:020}.log", 68)
    sim.finish(orders.fetch(0))


@schedule("G22", "S5", log_scrub_interval_ms=1000)
def a_bit_flips_in_a_followers_log(sim, orders):
    sim.machines[2].drive.flip(f"{orders.directory}/{0:020}.log", 68)
    sim.run_until(lambda: not sim.machines[2].flips_in_use())


def test_a_forgotten_vote_shows_before_it_does_harm(simulate):
    with GUARDS["G1"](), pytest.raises(Violation, match="S16"):
        play(simulate, "G1", waived=())
