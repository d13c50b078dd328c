"""The dynamics of Gymnasium's classic control envs. `omega` is an angular velocity."""

import math

import torch
from torch import Tensor

from rlzoo.envs.tensor.batch import Dynamics

GRAVITY = 9.8


class CartPole(Dynamics):
    """A pole hinged on a cart, without friction (Barto, Sutton and Anderson, 1983).

    State: position, velocity, angle, omega. Actions: push left, push right.
    """

    initial_low, initial_high = (-0.05,) * 4, (0.05,) * 4
    state_low, state_high = (-3.0, -3.0, -0.3, -3.0), (3.0, 3.0, 0.3, 3.0)
    edge_states = ((2.399, 0, 0, 0), (-2.401, 0, 0, 0), (0, 0, -0.2094, 0), (0, 0, 0.2095, 0))
    dt, force, max_position, max_angle = 0.02, 10.0, 2.4, math.radians(12)
    pole_mass, total_mass, half_length = 0.1, 1.1, 0.5

    def __init__(self, device: torch.device) -> None:
        self.accels = torch.tensor([[-self.force], [self.force]], device=device) / self.total_mass
        limits = [self.max_position, math.inf, self.max_angle, math.inf]
        self.state_limits = torch.tensor(limits, device=device)

    def step(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        _, velocity, angle, omega = state.split(1, dim=1)
        sin, cos = angle.sin(), angle.cos()
        offset = self.pole_mass * self.half_length / self.total_mass  # hinge to center of mass
        coupling = offset * cos
        accel = self.accels.index_select(0, action) + offset * omega * omega * sin
        angular_accel = (GRAVITY * sin - cos * accel) / (4 / 3 * self.half_length - coupling * cos)
        accel = accel - coupling * angular_accel
        state = state + self.dt * torch.cat([velocity, accel, omega, angular_accel], dim=1)
        terminated = (state.abs() - self.state_limits).amax(1) > 0
        return state, state.new_ones(len(state)), terminated


class Pendulum(Dynamics):
    """A uniform rod of unit mass and length, swung up by a limited torque at its pivot.

    State: angle from upright, omega. Action: torque.
    """

    initial_low, initial_high = (-math.pi, -1.0), (math.pi, 1.0)
    state_low, state_high, edge_states = (-7.0, -8.0), (7.0, 8.0), ((1.5, 8), (-1.5, -8))
    dt, gravity, max_torque, max_omega = 0.05, 10.0, 2.0, 8.0

    def observe(self, state: Tensor) -> Tensor:
        angle, omega = state.split(1, dim=1)
        return torch.cat([angle.cos(), angle.sin(), omega], dim=1)

    def step(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        angle, omega = state.split(1, dim=1)
        angle = wrap_angle(angle)  # also preserves float32 precision after many revolutions
        torque = action.clamp(-self.max_torque, self.max_torque)
        cost = angle * angle + 0.1 * omega * omega + 0.001 * torque * torque
        # The rod's moment of inertia is 1/3, and its weight acts at half its length.
        omega = omega + 3 * self.dt * (self.gravity / 2 * angle.sin() + torque)
        omega = omega.clamp(-self.max_omega, self.max_omega)
        terminated = state.new_zeros(len(state), dtype=torch.bool)
        return torch.cat([angle + self.dt * omega, omega], dim=1), -cost.squeeze(1), terminated


class Acrobot(Dynamics):
    """A two-link pendulum actuated at the elbow (Sutton, 1996; Sutton and Barto, 1998).

    State: two joint angles, then their omegas. Actions: torque -1, 0, 1. Each link has unit mass,
    length and moment of inertia, with its center of mass at its midpoint. These constants are
    folded into the coefficients.
    """

    initial_low, initial_high = (-0.1,) * 4, (0.1,) * 4
    state_low, state_high = (-3.0, -3.0, -4.0, -9.0), (3.0, 3.0, 4.0, 9.0)
    edge_states = ((2.15, 0, 0, 0), (2.2, 0, 0, 0), (0, 0, 14, 0), (0, 0, 0, 32))
    dt = 0.2

    def __init__(self, device: torch.device) -> None:
        self.max_omegas = torch.tensor([4 * math.pi, 9 * math.pi], device=device)

    def observe(self, state: Tensor) -> Tensor:
        angles, omegas = state.split(2, dim=1)
        return torch.cat([torch.stack([angles.cos(), angles.sin()], dim=2).flatten(1), omegas], 1)

    def step(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        torque = action.unsqueeze(1).float() - 1
        # One step of fourth-order Runge-Kutta.
        k1 = self._compute_derivatives(state, torque)
        k2 = self._compute_derivatives(state + self.dt / 2 * k1, torque)
        k3 = self._compute_derivatives(state + self.dt / 2 * k2, torque)
        k4 = self._compute_derivatives(state + self.dt * k3, torque)
        angles, omegas = (state + self.dt / 6 * (k1 + 2 * (k2 + k3) + k4)).split(2, dim=1)
        omegas = omegas.minimum(self.max_omegas).maximum(-self.max_omegas)
        terminated = angles.cumsum(1).cos().sum(1) < -1  # the tip is one link above the pivot
        return torch.cat([wrap_angle(angles), omegas], dim=1), terminated.float() - 1, terminated

    def _compute_derivatives(self, state: Tensor, torque: Tensor) -> Tensor:
        """Return d(state)/dt, shape [N, 4], given `torque` of shape [N, 1].

        The accelerations solve M accel = force, where M = [[inertia, coupling], [coupling, 1.25]].
        """
        angle1, angle2, omega1, omega2 = state.split(1, dim=1)
        cos, half_sin = angle2.cos(), 0.5 * angle2.sin()
        inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
        gravity_torque2 = 0.5 * GRAVITY * (angle1 + angle2).sin()
        coriolis = half_sin * omega2 * (omega2 + 2 * omega1)
        force1 = coriolis - 1.5 * GRAVITY * angle1.sin() - gravity_torque2
        force2 = torque - half_sin * omega1 * omega1 - gravity_torque2
        ratio = coupling / inertia
        accel2 = (force2 - ratio * force1) / (1.25 - ratio * coupling)
        accel1 = force1 / inertia - ratio * accel2
        return torch.cat([omega1, omega2, accel1, accel2], dim=1)


class MountainCar(Dynamics):
    """An underpowered car in a valley of height sin(3 * position) (Moore, 1990).

    State: position, velocity. Actions: push left, no push, push right.
    """

    initial_low, initial_high = (-0.6, 0.0), (-0.4, 0.0)
    state_low, state_high = (-1.2, -0.07), (0.6, 0.07)
    # At the wall, at both speed limits, and around the goals of both variants.
    edge_states = (
        *((-1.19, -0.05), (-1, 0.07), (0, -0.07), (0.59, 0.05)),
        *((position, 0.01) for position in (0.437, 0.444, 0.487, 0.493)),
    )
    gravity, min_position, max_position, max_speed = 0.0025, -1.2, 0.6, 0.07

    def step(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        force = 0.001 * (action.unsqueeze(1).float() - 1)
        state, terminated = self._apply_force(state, force, goal=0.5)
        return state, -state.new_ones(len(state)), terminated

    def _apply_force(self, state: Tensor, force: Tensor, goal: float) -> tuple[Tensor, Tensor]:
        """Return the next state, [N, 2], and whether it has reached the position `goal`, [N]."""
        position, velocity = state.split(1, dim=1)
        velocity = velocity + force - self.gravity * (3 * position).cos()
        velocity = velocity.clamp(-self.max_speed, self.max_speed)
        position = (position + velocity).clamp(self.min_position, self.max_position)
        velocity = torch.where(position <= self.min_position, velocity.relu(), velocity)
        terminated = (position >= goal) & (velocity >= 0)
        return torch.cat([position, velocity], dim=1), terminated.squeeze(1)


class MountainCarContinuous(MountainCar):
    """Action: a force in [-1, 1], with a quadratic cost."""

    def step(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        state, terminated = self._apply_force(state, 0.0015 * action.clamp(-1, 1), goal=0.45)
        return state, 100 * terminated.float() - 0.1 * (action * action).squeeze(1), terminated


def wrap_angle(angle: Tensor) -> Tensor:
    """Return `angle` modulo 2 pi, in [-pi, pi)."""
    return angle - math.tau * torch.floor(angle / math.tau + 0.5)
