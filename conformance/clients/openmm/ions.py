"""A box of ions, with a cutoff and with particle-mesh Ewald, against OpenMM's Reference platform."""

import numpy as np
import openmm

SIDE, SPACING = 6, 0.45  # Ions along each edge, and nanometres between them.


def ions(method: int) -> openmm.System:
    system, force = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*np.eye(3) * SIDE * SPACING)
    force.setNonbondedMethod(method)
    for place in np.ndindex(SIDE, SIDE, SIDE):
        system.addParticle(30)
        force.addParticle((-1) ** sum(place), 0.3, 0.5)
    system.addForce(force)
    return system


def after_ten_steps(method: int, platform: str) -> tuple[float, np.ndarray]:
    """The potential energy, and the forces."""
    lattice = np.array(list(np.ndindex(SIDE, SIDE, SIDE))) * SPACING
    integrator = openmm.VerletIntegrator(0.001)
    context = openmm.Context(ions(method), integrator, openmm.Platform.getPlatformByName(platform))
    context.setPositions(lattice + np.random.default_rng(0).normal(0, 0.02, lattice.shape))
    integrator.step(10)
    state = context.getState(getEnergy=True, getForces=True)
    energy, forces = state.getPotentialEnergy(), state.getForces(asNumpy=True)
    return energy / energy.unit, forces / forces.unit


for name in ("CutoffPeriodic", "PME"):
    method = getattr(openmm.NonbondedForce, name)
    energy, forces = after_ten_steps(method, "HIP")
    expected_energy, expected_forces = after_ten_steps(method, "Reference")
    np.testing.assert_allclose(energy, expected_energy, rtol=1e-4)
    np.testing.assert_allclose(forces, expected_forces, rtol=0, atol=2e-3 * np.abs(expected_forces).max())
    print(f"{name} is right")
