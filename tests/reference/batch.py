"""Algorithm 1 of Laufer and Gannot for one bin, equation by equation, in float64 with every matrix inverted.

The one departure: the backward pass starts from a flat message, since the paper's start counts the data twice.
"""

import numpy as np
from numpy.linalg import inv
from scipy.optimize import brentq
from scipy.special import digamma, gammaln


def outer(a, b):
    return np.outer(a, b.conj())


def log_det(matrix):
    return np.linalg.slogdet(matrix)[1]


def log_wishart_normaliser(scale, degrees):  # (7)
    n = len(scale)
    return -degrees * log_det(scale) - n * (n - 1) / 2 * np.log(np.pi) - gammaln(degrees - np.arange(n)).sum()


def infer_channel(x, s, power, noise_precision, mu, drift):
    """The means, the covariances, and for each frame after the first the joint mean and covariance with the last."""
    frames, n = x.shape
    seen = [e * noise_precision for e in power]  # Phi_L^-1
    pulled = [noise_precision @ (np.conj(s[t]) * x[t]) for t in range(frames)]  # Phi_L^-1 mu_L
    f_cov, f_mean = [], []
    for t in range(frames):  # (70) to (73)
        prior_precision, prior_mean = (inv(drift + f_cov[-1]), f_mean[-1]) if t else (inv(drift), mu)
        f_cov.append(inv(seen[t] + prior_precision))
        f_mean.append(f_cov[-1] @ (pulled[t] + prior_precision @ prior_mean))
    b_precision, b_mean = [np.zeros((n, n))] * frames, [np.zeros(n)] * frames
    for t in range(frames - 2, -1, -1):  # (74) to (76)
        inner = inv(seen[t + 1] + b_precision[t + 1])
        b_precision[t] = inv(drift + inner)
        b_mean[t] = inner @ (pulled[t + 1] + b_precision[t + 1] @ b_mean[t + 1])
    cov = [inv(inv(f_cov[t]) + b_precision[t]) for t in range(frames)]  # (38)
    mean = [cov[t] @ (inv(f_cov[t]) @ f_mean[t] + b_precision[t] @ b_mean[t]) for t in range(frames)]  # (39)
    pairs, tie = [], inv(drift)
    for t in range(1, frames):  # (78) and (79)
        joint = inv(np.block([[seen[t] + b_precision[t] + tie, -tie], [-tie, inv(f_cov[t - 1]) + tie]]))
        pairs.append((joint @ np.r_[pulled[t] + b_precision[t] @ b_mean[t], inv(f_cov[t - 1]) @ f_mean[t - 1]], joint))
    return np.array(mean), np.array(cov), pairs


def algorithm_1(x, s, tau, a0, b0, mu, drift, noise_precision, w0, nu0, iterations):
    """x is (frames, N). Returns the posteriors and parameters, and the free energy after each E-step."""
    (frames, n), power, free_energy = x.shape, abs(s) ** 2, []
    index = np.arange(n)
    for _ in range(iterations):
        a, cov, pairs = infer_channel(x, s, power, noise_precision, mu, drift)
        steps = 0
        for mean, joint in pairs:
            q = joint + outer(mean, mean)  # (40)
            steps = steps + q[:n, :n] - q[n:, :n] - q[:n, n:] + q[n:, n:]
        second = np.array([outer(a[t], a[t]) + cov[t] for t in range(frames)])
        s_var = 1 / (np.trace(second @ noise_precision, axis1=1, axis2=2).real + tau)  # (30)
        s = s_var * np.einsum("ti,ij,tj->t", a.conj(), noise_precision, x)  # (31)
        power = abs(s) ** 2 + s_var
        ap, bp = a0 + 1, b0 + power  # (43), (44)
        tau = ap / bp
        residual = sum(
            outer(x[t], x[t]) - outer(x[t], s[t] * a[t]) - outer(s[t] * a[t], x[t]) + power[t] * second[t]
            for t in range(frames)
        )
        wp, nup = inv(inv(w0) + residual), nu0 + frames  # (48), (49)
        noise_precision = nup * wp

        log_tau, log_t = digamma(ap) - np.log(bp), digamma(nup - index).sum() + log_det(wp)
        first = cov[0] + outer(a[0] - mu, a[0] - mu)
        expected = (  # (52)
            frames * (log_t - n * np.log(np.pi))
            - np.trace(noise_precision @ residual).real
            + np.sum(log_tau - np.log(np.pi) - tau * power)
            + np.sum(a0 * np.log(b0) - gammaln(a0) + (a0 - 1) * log_tau - b0 * tau)
            + log_wishart_normaliser(w0, nu0)
            + (nu0 - n) * log_t
            - np.trace(inv(w0) @ noise_precision).real
            - frames * log_det(np.pi * drift)
            - np.trace(inv(drift) @ (first + steps)).real
        )
        entropy = (
            np.sum(np.log(np.pi * np.e * s_var))
            + np.sum(ap - np.log(bp) + gammaln(ap) + (1 - ap) * digamma(ap))
            - (log_wishart_normaliser(wp, nup) + (nup - n) * log_t - nup * n)
            + sum(log_det(np.pi * np.e * joint) for _, joint in pairs)
            - sum(log_det(np.pi * np.e * c) for c in cov[1:-1])
        )
        free_energy.append(expected + entropy)

        mu, drift = a[0], (cov[0] + steps) / frames  # (66), (68)
        a0 = np.array([brentq(lambda v, y=y: digamma(v) - y, 1e-6, 1e6) for y in log_tau + np.log(b0)])  # (54)
        b0 = a0 * bp / ap  # (56)
        target = log_t - log_det(w0)
        nu0 = brentq(lambda v, y=target: digamma(v - index).sum() - y, n - 1 + 1e-9, 1e9)  # (58)
        w0 = nup * wp / nu0  # (64)
    return {
        "speech": s,
        "channel": a,
        "channel_covariance": cov,
        "precision": tau,
        "shape": a0,
        "rate": b0,
        "noise": inv(noise_precision),
        "drift": drift,
        "scatter": inv(w0),
        "free_energy": np.array(free_energy),
    }
