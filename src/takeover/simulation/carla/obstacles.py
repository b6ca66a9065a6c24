"""A stock town's own poles, street furniture and parked cars, which its OpenDRIVE lacks."""

import numpy as np
import scipy

from takeover.simulation.carla.bridge import Bridge
from takeover.simulation.carla.transforms import to_pose
from takeover.simulation.geometry import Box, boxes_overlap, compute_overlaps, make_boxes
from takeover.simulation.obstacles import Obstacles
from takeover.simulation.roads.network import RoadNetwork

VEHICLE_LABELS = ("Car", "Truck", "Bus", "Motorcycle", "Bicycle")
FIXTURE_LABELS = ("Poles", "TrafficSigns", "Static", "Dynamic", "Fences", "Walls", "GuardRail")
HEADROOM_M = 2.5  # An object that starts higher above the road is ignored.
MIN_HEIGHT_M = 0.3  # A lower object, such as a manhole cover, is ignored.
POLE_WIDTH_M = 0.4


def read_obstacles(bridge: Bridge, network: RoadNetwork) -> Obstacles:
    """Return the boxes of the loaded town's objects that an actor could collide with."""
    lane_points = np.concatenate([lane.centre for lane in network.driving_lanes])
    point_boxes = make_boxes(np.column_stack([lane_points, np.zeros(len(lane_points))]), 0.0, 0.0)
    point_tree = scipy.spatial.KDTree(lane_points)

    def covers_lane(box: Box) -> bool:
        nearby_boxes = point_boxes[point_tree.query_ball_point(box[:2], np.hypot(box[4], box[5]))]
        return bool(compute_overlaps(np.tile(box, (len(nearby_boxes), 1)), nearby_boxes).any())

    rows = []
    for label in (*VEHICLE_LABELS, *FIXTURE_LABELS):
        for origin, (centre, extent, yaw_deg) in bridge.call("list_environment_objects", label):
            pose = to_pose(centre[0], centre[1], yaw_deg)
            bottom_z_m = centre[2] - extent[2]
            top_z_m = centre[2] + extent[2]
            road_z_m = network.get_height_m(pose.x_m, pose.y_m, bottom_z_m)
            if bottom_z_m > road_z_m + HEADROOM_M or top_z_m < road_z_m + MIN_HEIGHT_M:
                continue
            box = pose.to_box(2 * extent[0], 2 * extent[1])
            if label not in VEHICLE_LABELS and covers_lane(box):
                # The box includes a lamp's arm or a rail's curve. The origin is the foot, if it is the mesh's own.
                foot = to_pose(origin[0], origin[1], 0.0).to_box(POLE_WIDTH_M, POLE_WIDTH_M)
                if not boxes_overlap(box, foot) or covers_lane(foot):
                    continue
                box = foot
            rows.append((*box, road_z_m))
    return Obstacles(np.array(rows).reshape(-1, 7))
