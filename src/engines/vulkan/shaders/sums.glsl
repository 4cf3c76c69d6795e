// Sums of any dtype. A float sum keeps what its roundings lost, so that its error does not grow
// with its length.

struct Sum {
  Value value;
  float lost;
};

// Knuth's two-sum.
Sum add(Sum a, Sum b) {
  precise const float sum = a.value.real + b.value.real;
  precise const float taken = sum - a.value.real;
  precise const float lost = (a.value.real - (sum - taken)) + (b.value.real - taken);
  return Sum(Value(sum, a.value.whole + b.value.whole),
             is_finite(sum) ? a.lost + b.lost + lost : 0);
}

Sum add(Sum sum, Value term) { return add(sum, Sum(term, 0)); }
Value total_of(Sum sum) { return plus(sum.value, of_float(sum.lost)); }

// A sum for each thread. Its fields lie apart, since some compilers' barriers cover only the start
// of a shared struct.
shared float shared_reals[kThreads];
shared Int shared_wholes[kThreads];
shared float shared_losses[kThreads];

void share(Sum sum) {
  shared_reals[thread_index()] = sum.value.real;
  shared_wholes[thread_index()] = sum.value.whole;
  shared_losses[thread_index()] = sum.lost;
}

Sum sum_of(int thread) {
  return Sum(Value(shared_reals[thread], shared_wholes[thread]), shared_losses[thread]);
}
