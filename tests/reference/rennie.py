"""Rennie et al.'s (3), (4) and (9) to (12) for one frame, term by term, with real 2 by 2 blocks.

Three things differ from the print, as (5), (7) and (8) demand: a rotated covariance is R Sigma R', the quadratic forms
hold its inverse, and since it depends on the phase, the trace with Omega counts in (10) too.
A mixture is (weights, means, variances); chi is [s][c], gamma [s][w][t], eta [w] (2S,) and omega [w] (2S, 2S).
"""

from itertools import product

import numpy as np
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal


def rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def mixing(delays, hz):
    """(3)"""
    angles = 2 * np.pi * hz * delays.T
    return np.block([[np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]) for a in row] for row in angles])


class Frame:
    def __init__(self, mixtures, phases, delays, hz, noise_power, x):
        self.mixtures, self.phases = mixtures, phases
        self.talkers, self.classes, self.bins = range(len(mixtures)), range(len(mixtures[0][0])), range(len(hz))
        self.a = [mixing(delays, f) for f in hz]
        self.x = [np.array([[value.real, value.imag] for value in x[:, w]]).ravel() for w in self.bins]
        self.psi = np.eye(2 * len(x)) * noise_power / 2

    def component(self, s, c, w, t):
        """(4). The deviation across the phase's direction is half the arc to the next phase."""
        _, means, variances = self.mixtures[s]
        r, step = rotation(2 * np.pi * t / self.phases), 2 * np.pi / self.phases
        across = (step / 2) ** 2 * (means[c, w] ** 2 + variances[c, w])
        return r @ [means[c, w], 0], r @ np.diag([variances[c, w], across]) @ r.T

    def expected_log(self, s, c, w, t, eta, omega):
        mean, covariance = self.component(s, c, w, t)
        own, precision = slice(2 * s, 2 * s + 2), np.linalg.inv(covariance)
        miss = mean - eta[w][own]
        spread = np.trace(precision @ omega[w][own, own])
        return -(np.log(np.linalg.det(2 * np.pi * covariance)) + miss @ precision @ miss + spread) / 2

    def chi(self, gamma, eta, omega):
        """(9)"""
        chi = np.array([weights for weights, _, _ in self.mixtures])
        for s, c, w, t in product(self.talkers, self.classes, self.bins, range(self.phases)):
            chi[s, c] *= np.exp(gamma[s, w, t] * self.expected_log(s, c, w, t, eta, omega))
        return chi / chi.sum(axis=1, keepdims=True)

    def gamma(self, chi, eta, omega):
        """(10)"""
        gamma = np.ones((len(self.talkers), len(self.bins), self.phases))
        for s, c, w, t in product(self.talkers, self.classes, self.bins, range(self.phases)):
            gamma[s, w, t] *= np.exp(chi[s, c] * self.expected_log(s, c, w, t, eta, omega))
        return gamma / gamma.sum(axis=2, keepdims=True)

    def eta_and_omega(self, chi, gamma):
        """(11) and (12)"""
        eta, omega = [], []
        for w in self.bins:
            phi, zeta = np.zeros((len(self.talkers), 2, 2)), np.zeros((len(self.talkers), 2))
            for s, c, t in product(self.talkers, self.classes, range(self.phases)):
                mean, covariance = self.component(s, c, w, t)
                phi[s] += chi[s, c] * gamma[s, w, t] * np.linalg.inv(covariance)
                zeta[s] += chi[s, c] * gamma[s, w, t] * np.linalg.inv(covariance) @ mean
            weighed = self.a[w].T @ np.linalg.inv(self.psi)
            omega.append(np.linalg.inv(weighed @ self.a[w] + block_diag(*phi)))
            eta.append(omega[w] @ (weighed @ self.x[w] + zeta.ravel()))
        return np.array(eta), np.array(omega)

    def bound(self, chi, gamma, eta, omega):
        """log p(x) less (8)."""
        total = 0
        for w, a in enumerate(self.a):
            total += multivariate_normal(a @ eta[w], self.psi).logpdf(self.x[w])
            total -= np.trace(np.linalg.inv(self.psi) @ a @ omega[w] @ a.T) / 2
            total += multivariate_normal(eta[w], omega[w]).entropy()
        for s, c, w, t in product(self.talkers, self.classes, self.bins, range(self.phases)):
            total += chi[s, c] * gamma[s, w, t] * self.expected_log(s, c, w, t, eta, omega)
        weights = np.array([weights for weights, _, _ in self.mixtures])
        return total + (chi * np.log(weights / chi)).sum() + (gamma * np.log(1 / self.phases / gamma)).sum()

    def log_evidence(self):
        """log p(x), summed over every choice of classes and phases as in (6)."""
        total = 0
        for classes in product(self.classes, repeat=len(self.talkers)):
            joint = np.prod([self.mixtures[s][0][c] for s, c in enumerate(classes)])
            for w, a in enumerate(self.a):
                densities = []
                for turns in product(range(self.phases), repeat=len(self.talkers)):
                    parts = [self.component(s, classes[s], w, turns[s]) for s in self.talkers]
                    mean, covariance = np.concatenate([p[0] for p in parts]), block_diag(*(p[1] for p in parts))
                    densities.append(multivariate_normal.pdf(self.x[w], a @ mean, a @ covariance @ a.T + self.psi))
                joint *= np.mean(densities)
            total += joint
        return np.log(total)
