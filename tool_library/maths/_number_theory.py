"""Integer functions for `calc`. Each rejects, before computing, input that would take more than milliseconds."""

import math
import string

from art import ToolError

from ._numbers import check_bit_length

_MILLER_RABIN_BASES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41)
_MAX_PRIMALITY_INPUT = 10**24  # The Miller-Rabin test with these bases is deterministic up to this value.
_MAX_TRIAL_DIVISOR = 100_000
_MAX_DIVISOR_COUNT = 10_000
_MAX_MODULAR_BITS = 1024
_DIGITS = string.digits + string.ascii_uppercase


def is_prime(number: int) -> bool:
    if number < 2 or any(number % base == 0 for base in _MILLER_RABIN_BASES):
        return number in _MILLER_RABIN_BASES
    _check_primality_range(number)
    # number - 1 == odd_factor * 2**power_of_two
    power_of_two = ((number - 1) & (1 - number)).bit_length() - 1
    odd_factor = (number - 1) >> power_of_two
    return all(
        pow(base, odd_factor, number) == 1
        or any(pow(base, odd_factor << shift, number) == number - 1 for shift in range(power_of_two))
        for base in _MILLER_RABIN_BASES
    )


def find_next_prime(number: int) -> int:
    _check_primality_range(number)
    candidate = max(number, 1) + 1
    while not is_prime(candidate):
        candidate += 1
    return candidate


def find_prime_factors(number: int) -> list[int]:
    if number < 1:
        raise ToolError("Only a positive whole number has factors.")
    _check_primality_range(number)
    factors = []
    cofactor = number
    for divisor in range(2, _MAX_TRIAL_DIVISOR):
        if divisor * divisor > cofactor:
            break
        while cofactor % divisor == 0:
            factors.append(divisor)
            cofactor //= divisor
    if cofactor == 1:
        return factors
    if not is_prime(cofactor):
        raise ToolError(f"That number has several prime factors above {_MAX_TRIAL_DIVISOR:,}, which is too slow.")
    return [*factors, cofactor]


def find_divisors(number: int) -> list[int]:
    divisors = {1}
    for prime in find_prime_factors(number):
        divisors |= {divisor * prime for divisor in divisors}
        if len(divisors) > _MAX_DIVISOR_COUNT:
            raise ToolError(f"That number has more than {_MAX_DIVISOR_COUNT:,} divisors.")
    return sorted(divisors)


def _check_primality_range(number: int) -> None:
    if number > _MAX_PRIMALITY_INPUT:
        raise ToolError("Primes and factors are found only for numbers up to 1e24.")


def compute_lcm(*numbers: int) -> int:
    multiple = 1
    for number in numbers:
        multiple = math.lcm(multiple, number)
        check_bit_length(multiple.bit_length())
    return multiple


def count_permutations(n: int, k: int | None = None) -> int:
    if k is None or k <= n:
        factor_count = n if k is None else k
        bits_per_factor = max(1, math.log2(max(n, 1)) - math.log2(math.e))
        check_bit_length(factor_count * bits_per_factor)
    return math.perm(n, k)


def compute_factorial(number: int) -> int:
    return count_permutations(number)


def count_combinations(n: int, k: int) -> int:
    factor_count = min(k, n - k)
    if factor_count > 0:
        check_bit_length(factor_count * (math.log2(n) - math.log2(factor_count) + 1))
    return math.comb(n, k)


def compute_modular_power(base: int, exponent: int, modulus: int) -> int:
    if max(exponent.bit_length(), modulus.bit_length()) > _MAX_MODULAR_BITS:
        raise ToolError(f"The exponent and the modulus may have at most {_MAX_MODULAR_BITS} bits.")
    return pow(base, exponent, modulus)


def sum_digits(number: int) -> int:
    return sum(map(int, format_in_base(abs(number), 10)))


def format_in_base(number: int, base: int) -> str:
    if not 2 <= base <= 36 or number.bit_length() > 4096:
        raise ToolError("The base must be from 2 to 36, and the number at most 4,096 bits long.")
    quotient = abs(number)
    digits = []
    while quotient:
        quotient, digit = divmod(quotient, base)
        digits.append(_DIGITS[digit])
    sign = "-" if number < 0 else ""
    return sign + ("".join(reversed(digits)) or "0")
