"""CarlaWorld on the fake server, through the bridge and the official client."""

import math
from contextlib import contextmanager

import pytest

from support.fake_carla import RELEASES, start_fake_carla
from support.fake_carla.protocol import Command, LightState
from support.processes import wait_until
from takeover.common.errors import TakeoverError
from takeover.simulation.builtin.rendering.renderer import get_renderer
from takeover.simulation.cameras import (
    CameraSubscription,
    create_driver_cameras,
    create_frame_buffer,
    select_server_cameras,
)
from takeover.simulation.settings import SimulationSettings
from takeover.simulation.world import SCENERY_ID, Control, State, TrafficLightState

pytestmark = [pytest.mark.carla, pytest.mark.slow]
START = State(100.0, -1.75, 0.0)


@pytest.fixture(scope="module", params=RELEASES)
def server(request):
    with start_fake_carla("--draw", release=request.param) as fake_carla:
        yield fake_carla


@contextmanager
def open_at_start(server, subscription=None, **settings):
    with server.open_world(subscription=subscription, **settings) as world:
        world.place_ego(START)
        yield world


def run_steps(world, control, duration_s, moves=None):
    return [world.step(control, moves or {}) for _ in range(round(duration_s / world.tick_s))]


def get_actors(server):
    return {actor["type"]: actor for actor in server.get_state()["actors"]}


def test_placed_ego_lands_without_a_contact(server):
    with open_at_start(server) as world:
        snapshot = world.step(Control(), {})
    assert snapshot.ego.pose == pytest.approx(START.pose, abs=1e-4)
    assert snapshot.contacts == ()


def test_server_is_configured_only_while_the_world_is_open(server):
    with open_at_start(server):
        state = server.get_state()
    assert state["settings"][:3] == [True, True, [True, pytest.approx(1 / 20)]]
    assert state["generation_parameters"][-1] is False  # pedestrian navigation
    assert "hero" in state["actors"][0]["role_name"]
    assert server.is_restored()
    assert "destroy_actor" not in server.get_state()["call_counts"]  # Outside a batch, the client may send nothing.


def test_left_turn_is_converted_between_the_frames(server):
    with open_at_start(server) as world:
        world.step(Control(), {})
        states = [snapshot.ego for snapshot in run_steps(world, Control(0.1, 0.8), 2)]
        [server_ego, *_] = server.get_state()["actors"]
    last = states[-1]
    assert states[14].speed_mps > 0.2  # First gear was engaged.
    assert min(last.heading_rad, last.yaw_rate_radps, last.vy_mps, last.y_m - START.y_m) > 0
    assert last.yaw_rate_radps == pytest.approx((last.heading_rad - states[-2].heading_rad) * 20, rel=0.05)
    # The fake server's wheelbase is 3 m, its full lock 55 degrees, and its stock steering curve 0.93 at this speed.
    assert last.yaw_rate_radps / last.speed_mps == pytest.approx(math.tan(0.1) / 3.0, rel=0.02)
    assert server_ego["yaw"] == pytest.approx(-math.degrees(last.heading_rad), abs=1e-3)


def test_each_step_advances_the_server_by_one_frame(server):
    with open_at_start(server) as world:
        first_frame = server.get_state()["frame"]
        step_count = len(run_steps(world, Control(), 0.5))
        assert server.get_state()["frame"] - first_frame == step_count


def test_server_calls_per_step_do_not_grow_with_the_actor_count(server):
    def count_calls(world, moves):
        world.step(Control(), moves)
        initial_count = sum(server.get_state()["call_counts"].values())
        run_steps(world, Control(), 0.5, moves)
        return sum(server.get_state()["call_counts"].values()) - initial_count

    moves = {actor_id: State(120.0 + 10 * actor_id, 1.75, 0.0) for actor_id in range(1, 9)}
    with open_at_start(server) as world:
        count_without_actors = count_calls(world, {})
        for actor_id, state in moves.items():
            world.spawn(actor_id, world.bodies["car" if actor_id % 2 else "walker"], state)
        assert count_calls(world, moves) == count_without_actors


@pytest.mark.parametrize(("carla", "min_m", "max_m"), [({}, 60, 70), ({"engine_damping": 2.0}, 10, 35)])
def test_coasting_distance_follows_engine_damping(server, carla, min_m, max_m):
    with open_at_start(server, **carla) as world:
        ego = START
        while ego.speed_mps < 50 / 3.6:
            ego = world.step(Control(throttle=1.0), {}).ego
        assert min_m < run_steps(world, Control(), 5)[-1].ego.x_m - ego.x_m < max_m


def test_actor_boxes_match_their_requested_poses(server):
    with open_at_start(server) as world:
        kinds = [kind for kind in world.bodies if kind not in ("ego", "door")]
        expected = {
            actor_id: State(120.0 + 10 * actor_id, -5.0, 0.3 * actor_id) for actor_id in range(1, len(kinds) + 1)
        }
        for kind, (actor_id, state) in zip(kinds, expected.items(), strict=True):
            world.spawn(actor_id, world.bodies[kind], state)
        actors = world.step(Control(), {}).actors
        walker = get_actors(server)["walker.pedestrian.0001"]
    for actor_id, state in expected.items():
        assert actors[actor_id][:2] == pytest.approx(state[:2], abs=1e-3)
        assert math.remainder(actors[actor_id].heading_rad - state.heading_rad, math.tau) == pytest.approx(0, abs=1e-4)
    assert walker["location"][2] == pytest.approx(0.93 + 0.15)  # on the sidewalk


def test_cover_blueprints_are_taller_than_the_walker(server):
    with open_at_start(server) as world:
        pass
    assert min(world.bodies["bin"].height_m, world.bodies["bus_stop"].height_m) > world.bodies["walker"].height_m > 1.8
    assert world.bodies["bus_stop"].length_m == pytest.approx(3.88)  # the server's model has length and width swapped


@pytest.mark.parametrize("kind", ["van", "cone"])
def test_crash_gives_one_contact_at_the_impact_speed(server, kind):
    with open_at_start(server) as world:
        world.spawn(5, world.bodies[kind], State(125.0, -1.75, 0.0))
        snapshots = run_steps(world, Control(throttle=0.8), 7)
    [index] = [index for index, snapshot in enumerate(snapshots) if snapshot.contacts]
    assert snapshots[index].contacts == (5,)
    assert snapshots[index].ego.speed_mps == pytest.approx(snapshots[index - 2].ego.speed_mps, abs=0.3)
    assert snapshots[index].ego.speed_mps > 8
    assert snapshots[index + 1].ego.speed_mps < 0.5


@pytest.mark.parametrize(("frame_lag", "expected_ids"), [(0, {SCENERY_ID, 5}), (1, {5})])
def test_collision_event_from_before_the_placement_is_ignored(server, frame_lag, expected_ids):
    contact_ids = set()

    def has_cone_contact():
        contact_ids.update(world.step(Control(), {}).contacts)
        return 5 in contact_ids

    with open_at_start(server) as world:
        world.spawn(5, world.bodies["cone"], State(150.0, -1.75, 0.0))
        world.step(Control(), {})
        server.call("report_collision", "static.unknown", frame_lag)
        server.call("report_collision", "static.prop.constructioncone", 0)  # Events arrive in order.
        wait_until(has_cone_contact)
    assert contact_ids == expected_ids


def test_walker_is_not_destroyed_after_a_collision(server):
    with open_at_start(server) as world:
        state = State(112.0, -1.75, 0.0)
        world.spawn(5, world.bodies["walker"], state)
        snapshots = run_steps(world, Control(throttle=0.8), 4, {5: state}) + run_steps(
            world, Control(brake=1), 11, {5: state}
        )
    assert [snapshot.contacts for snapshot in snapshots if snapshot.contacts] == [(5,)]
    assert not any(snapshot.failures for snapshot in snapshots)


def test_collision_with_an_open_door_is_attributed_to_the_door(server):
    with open_at_start(server) as world:
        car = State(125.0, -4.1, 0.0)
        hinge = car.pose.offset_by(0.9, world.bodies["car"].width_m / 2)
        world.spawn(1, world.bodies["door"], State(*hinge.offset_by(-0.57)))
        world.spawn(2, world.bodies["car"], car)
        run_steps(world, Control(), 0.2)
        opened = State(*hinge.offset_by(turn_rad=math.radians(-68)).offset_by(-0.57))
        snapshots = run_steps(world, Control(throttle=0.8), 6, {1: opened})
    assert [snapshot.contacts for snapshot in snapshots if snapshot.contacts] == [(1,)]


def test_driving_over_the_kerb_off_the_map_falls_without_a_contact(server):
    with open_at_start(server) as world:
        world.place_ego(START._replace(heading_rad=-0.5))
        snapshots = run_steps(world, Control(throttle=0.6), 6)
    assert not any(snapshot.contacts for snapshot in snapshots)
    assert snapshots[-1].ego.z_m < -2


@pytest.mark.parametrize(
    ("command", "count", "reason"),
    [
        (Command.SPAWN_ACTOR, 1, "out of memory"),
        (Command.APPLY_TRANSFORM, 2, "out of memory"),
        (Command.APPLY_TRANSFORM, 1, None),
    ],
)
def test_rejected_actor_fails_alone(server, command, count, reason):
    """The first ApplyTransform is chained to the spawn, so its error is discarded. It is tried once more."""
    with open_at_start(server) as world:
        server.call("reject_commands", command, "vehicle.mercedes", count)
        world.spawn(5, world.bodies["van"], State(130.0, -1.75, 0.0))
        world.spawn(6, world.bodies["cone"], State(150.0, -1.75, 0.0))
        snapshots = run_steps(world, Control(), 0.3)
        van = get_actors(server).get("vehicle.mercedes.sprinter")
    assert [failure for snapshot in snapshots for failure in snapshot.failures] == ([(5, reason)] if reason else [])
    assert set(snapshots[-1].actors) == ({6} if reason else {5, 6})
    if reason:
        assert van is None
    else:
        assert van["location"][2] == pytest.approx(0)


def test_actor_destroyed_by_the_server_fails_once(server):
    with open_at_start(server) as world:
        world.spawn(5, world.bodies["cone"], State(150.0, -1.75, 0.0))
        world.step(Control(), {})
        server.call("destroy_actors", "static.prop")
        assert world.step(Control(), {}).failures == ((5, "the server destroyed it"),)
        world.remove(5)
        assert world.step(Control(), {}).failures == ()


def test_rejected_ego_command_raises_after_restoring_the_server(server):
    with (
        pytest.raises(TakeoverError, match="rejected ApplyTransform for the ego: out of memory"),
        open_at_start(server) as world,
    ):
        server.call("reject_commands", Command.APPLY_TRANSFORM)
        world.step(Control(), {})
    assert server.is_restored()


def test_callers_exception_propagates_after_restoring_the_server(server):
    with pytest.raises(RuntimeError, match=r"^from the caller$"), open_at_start(server):
        raise RuntimeError("from the caller")
    assert server.is_restored()


def test_another_clients_actors_are_removed(server):
    with open_at_start(server):
        pass
    server.call("spawn_actor", "vehicle.tesla.model3", [110.0, 1.75, 0.5])
    with open_at_start(server):
        assert "vehicle.tesla.model3" not in get_actors(server)


def test_every_light_of_a_junction_is_set(server):
    with open_at_start(server) as world:
        junction = next(name for name, lanes in world.network.junctions.items() if len(lanes) == 12)
        world.set_traffic_light(junction, TrafficLightState(1))
        world.step(Control(), {})
        light_states = server.get_state()["lights"]
    lanes = {signal_id: lane for signal_id, lane in world.network.traffic_lights.items() if lane.junction == junction}
    green_headings_rad = [
        lane.headings_rad[0] for signal_id, lane in lanes.items() if light_states[signal_id] == LightState.GREEN
    ]
    assert sorted(light_states[signal_id] for signal_id in lanes) == [
        LightState.RED,
        LightState.RED,
        LightState.GREEN,
        LightState.GREEN,
    ]
    assert math.cos(green_headings_rad[0] - green_headings_rad[1]) == pytest.approx(-1, abs=0.01)


@pytest.mark.parametrize(
    ("monitors", "mirrors", "camera_count"), [(1, "builtin", 1), (1, "server", 4), (3, "server", 6)]
)
def test_late_images_are_delivered_as_whole_frames_from_the_correct_mounts(server, monitors, mirrors, camera_count):
    display_cameras = create_driver_cameras(480 * monitors, 270, math.radians(50 * monitors), monitors)
    cameras = select_server_cameras(display_cameras, SimulationSettings(**server.get_settings(mirrors=mirrors)))
    frames = []
    with create_frame_buffer(cameras) as buffer:
        subscription = CameraSubscription(
            cameras, buffer, lambda slot: frames.append([image.copy() for image in buffer.get_images(slot)])
        )
        with open_at_start(server, subscription, sight_m=200) as world:
            frames.clear()
            wait_until(lambda: world.step(Control(brake=1), {}) and len(frames) > 8)
            sensors = [actor for actor in server.get_state()["actors"] if "camera" in actor["type"]]
    assert len(sensors) == camera_count
    assert {(sensor["exposure_min_bright"], sensor["exposure_max_bright"]) for sensor in sensors} == {("11.0", "11.0")}
    assert sensors[0]["location"][0] == pytest.approx(0.3 + 1.3)  # the box's offset, and the windscreen
    frame_numbers = [{int(image[0, 0]) for image in images} for images in frames]
    assert all(len(numbers) == 1 for numbers in frame_numbers)
    assert [*map(min, frame_numbers)] == sorted(set(map(min, frame_numbers)))
    completed = [
        image.copy() for image in get_renderer(world.network).render(display_cameras, START, [], {}, frames[-1])
    ]
    expected = get_renderer(world.network).render([*cameras, *display_cameras[camera_count:]], START, [], {})
    for camera, image, expected_image in zip(display_cameras, completed, expected, strict=True):
        first_row = -len(image) // 3 if camera.mirror else 0  # the built-in mirrors have thicker haze
        assert (image[first_row:] == expected_image[first_row:]).mean() > 0.98


def test_images_larger_than_the_sockets_buffer_do_not_deadlock_the_client():
    with start_fake_carla() as server:
        cameras = select_server_cameras(create_driver_cameras(1920, 1080, 1.5), SimulationSettings(simulator="carla"))
        slots = []
        with (
            create_frame_buffer(cameras) as buffer,
            open_at_start(server, CameraSubscription(cameras, buffer, slots.append)) as world,
        ):
            run_steps(world, Control(), 10)
    assert len(slots) > 190


@pytest.mark.wall_time
def test_cold_server_compiles_every_shader_before_the_drive():
    """Each stall is longer than `timeout_s`."""
    with start_fake_carla("--shader-stall-s", 3) as server:
        settings = SimulationSettings(**server.get_settings())
        cameras = select_server_cameras(create_driver_cameras(320, 180, 1.5), settings)
        with (
            create_frame_buffer(cameras) as buffer,
            open_at_start(server, CameraSubscription(cameras, buffer, lambda slot: None), timeout_s=2) as world,
        ):
            shaders = server.get_state()["compiled_shaders"]
            for index, kind in enumerate(world.bodies.keys() - {"ego", "door"}, 1):
                world.spawn(index, world.bodies[kind], State(110.0 + 7 * index, -5.0, 0.0))
                run_steps(world, Control(), 0.1)
            assert server.get_state()["compiled_shaders"] == shaders
    assert len(shaders) == 11
