// The power spectrum of a Hann-windowed frame, by a radix-2 FFT.

export class Spectrum {
  /** `size` is a power of two. */
  constructor(size) {
    const table = (entry) => Float32Array.from({ length: size }, (_, i) => entry((2 * Math.PI * i) / size));
    this.cosine = table(Math.cos);
    this.sine = table(Math.sin);
    // Scaled so that a full-scale tone has a power of 1.
    this.window = table((angle) => (2 * (1 - Math.cos(angle))) / size);
    this.reversed = new Uint16Array(size);
    for (let i = 1; i < size; i++) this.reversed[i] = (this.reversed[i >> 1] >> 1) | (i & 1 ? size >> 1 : 0);
    this.real = new Float32Array(size);
    this.imaginary = new Float32Array(size);
  }

  /** Fills `power` with that of each bin below half the sample rate. */
  measure(frame, power) {
    const { real, imaginary, cosine, sine } = this;
    const size = real.length;
    for (let i = 0; i < size; i++) real[this.reversed[i]] = frame[i] * this.window[i];
    imaginary.fill(0);
    for (let half = 1; half < size; half *= 2) {
      const stride = size / (2 * half);
      for (let start = 0; start < size; start += 2 * half) {
        for (let even = start, turn = 0; even < start + half; even++, turn += stride) {
          const odd = even + half;
          const x = real[odd] * cosine[turn] + imaginary[odd] * sine[turn];
          const y = imaginary[odd] * cosine[turn] - real[odd] * sine[turn];
          real[odd] = real[even] - x;
          imaginary[odd] = imaginary[even] - y;
          real[even] += x;
          imaginary[even] += y;
        }
      }
    }
    for (let bin = 0; bin < size / 2; bin++) power[bin] = real[bin] ** 2 + imaginary[bin] ** 2;
  }
}
