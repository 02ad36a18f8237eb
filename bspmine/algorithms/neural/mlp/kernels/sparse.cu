// The products of sparse rows with the matrix of a perceptron's first layer. sparse_gpu.py launches them.
// The matrix is flat, with `width` values for each feature. After the `n_rows` rows comes one more, the offset, which
// is added to each of the others. The macros come from backend/common.cuh.

// Set `out`, n_rows x width, to the rows' features times the matrix. A thread finds one value.
template <typename T> __device__ void multiply(
    const i64* indptr, const int* indices, const T* data, i64 n_rows, const T* matrix, i64 width, T* out) {
    EACH_THREAD(i, n_rows * width) {
        i64 row = i / width;
        i64 neuron = i % width;
        T sum = 0;
        for (i64 entry = indptr[n_rows]; entry < indptr[n_rows + 1]; entry++) {
            sum += data[entry] * matrix[indices[entry] * width + neuron];
        }
        for (i64 entry = indptr[row]; entry < indptr[row + 1]; entry++) {
            sum += data[entry] * matrix[indices[entry] * width + neuron];
        }
        out[i] = sum;
    }
}

KERNEL multiply_float(
    const i64* indptr, const int* indices, const float* data, i64 n_rows, const float* matrix, i64 width, float* out) {
    multiply(indptr, indices, data, n_rows, matrix, width, out);
}

KERNEL multiply_double(
    const i64* indptr, const int* indices, const double* data, i64 n_rows, const double* matrix, i64 width,
    double* out) {
    multiply(indptr, indices, data, n_rows, matrix, width, out);
}

// Add the transpose of the rows' features times their `deltas`, n_rows x width, to the matrix. Each of the `columns`
// has the entries from starts[k] up to starts[k + 1], which give a row and a value. A thread finds one sum.
template <typename T> __device__ void add_transposed(
    const int* columns, const i64* starts, const int* rows, const T* data, i64 n_columns, i64 n_rows, const T* deltas,
    i64 width, T* matrix) {
    EACH_THREAD(i, n_columns * width) {
        i64 k = i / width;
        i64 neuron = i % width;
        T sum = 0;
        for (i64 entry = starts[k]; entry < starts[k + 1]; entry++) {
            bool is_offset = rows[entry] == n_rows;
            i64 first = is_offset ? 0 : rows[entry];
            i64 stop = is_offset ? n_rows : first + 1;
            for (i64 row = first; row < stop; row++) {
                sum += data[entry] * deltas[row * width + neuron];
            }
        }
        matrix[columns[k] * width + neuron] += sum;
    }
}

KERNEL add_transposed_float(
    const int* columns, const i64* starts, const int* rows, const float* data, i64 n_columns, i64 n_rows,
    const float* deltas, i64 width, float* matrix) {
    add_transposed(columns, starts, rows, data, n_columns, n_rows, deltas, width, matrix);
}

KERNEL add_transposed_double(
    const int* columns, const i64* starts, const int* rows, const double* data, i64 n_columns, i64 n_rows,
    const double* deltas, i64 width, double* matrix) {
    add_transposed(columns, starts, rows, data, n_columns, n_rows, deltas, width, matrix);
}
