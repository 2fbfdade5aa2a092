// A step of training for y = silu(rms_norm(x) W1) W2, with the loss |y|^2 / 2: the forward pass, and
// the gradients of both weights and of the norm's gains. It saves what an autograd would save, and
// `asc-recompute` decides what is computed again.

!matrix = tensor<?x?xf32>
!line = tensor<?xf32>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
#left = affine_map<(i, j, k) -> (i, k)>
#left_turned = affine_map<(i, j, k) -> (k, i)>
#right = affine_map<(i, j, k) -> (k, j)>
#right_turned = affine_map<(i, j, k) -> (j, k)>
#out = affine_map<(i, j, k) -> (i, j)>

func.func @mlp_training(%x: !matrix, %gains: !line, %w1: !matrix, %w2: !matrix)
    -> (!matrix, !matrix, !line) {
  %c0 = arith.constant 0 : index        %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : !matrix     %d = tensor.dim %x, %c1 : !matrix
  %f = tensor.dim %w1, %c1 : !matrix
  %zero = arith.constant 0.0 : f32      %one = arith.constant 1.0 : f32
  %eps = arith.constant 1.0e-6 : f32
  %d_i32 = arith.index_cast %d : index to i32
  %count = arith.sitofp %d_i32 : i32 to f32
  %per_row = tensor.splat %zero[%m] : !line          %per_column = tensor.splat %zero[%d] : !line
  %narrow = tensor.splat %zero[%m, %d] : !matrix     %wide = tensor.splat %zero[%m, %f] : !matrix
  %like_w1 = tensor.splat %zero[%d, %f] : !matrix    %like_w2 = tensor.splat %zero[%f, %d] : !matrix
  %ones = tensor.splat %one[%m, %f] : !matrix

  %squares = arith.mulf %x, %x : !matrix
  %sums = linalg.reduce { arith.addf } ins(%squares : !matrix) outs(%per_row : !line) dimensions = [1]
  %means = linalg.div ins(%sums, %count : !line, f32) outs(%per_row : !line) -> !line
  %padded = linalg.add ins(%means, %eps : !line, f32) outs(%per_row : !line) -> !line
  %scales = math.rsqrt %padded : !line
  %unit = linalg.elementwise kind=#linalg.elementwise_kind<mul> indexing_maps = [#all, #row, #all]
      ins(%x, %scales : !matrix, !line) outs(%narrow : !matrix) -> !matrix
  %normed = linalg.elementwise kind=#linalg.elementwise_kind<mul> indexing_maps = [#all, #column, #all]
      ins(%unit, %gains : !matrix, !line) outs(%narrow : !matrix) -> !matrix
  %h = linalg.matmul ins(%normed, %w1 : !matrix, !matrix) outs(%wide : !matrix) -> !matrix
  %minus = arith.negf %h : !matrix
  %power = math.exp %minus : !matrix
  %below = arith.addf %ones, %power : !matrix
  %gate = arith.divf %ones, %below : !matrix
  %active = arith.mulf %h, %gate : !matrix
  %y = linalg.matmul ins(%active, %w2 : !matrix, !matrix) outs(%narrow : !matrix) -> !matrix

  %d_active = linalg.contract indexing_maps = [#left, #right_turned, #out]
      ins(%y, %w2 : !matrix, !matrix) outs(%wide : !matrix) -> !matrix
  %closed = arith.subf %ones, %gate : !matrix
  %bend = arith.mulf %h, %closed : !matrix
  %lift = arith.addf %ones, %bend : !matrix
  %slope = arith.mulf %gate, %lift : !matrix
  %d_h = arith.mulf %d_active, %slope : !matrix
  %d_w2 = linalg.contract indexing_maps = [#left_turned, #right, #out]
      ins(%active, %y : !matrix, !matrix) outs(%like_w2 : !matrix) -> !matrix
  %d_w1 = linalg.contract indexing_maps = [#left_turned, #right, #out]
      ins(%normed, %d_h : !matrix, !matrix) outs(%like_w1 : !matrix) -> !matrix
  %d_normed = linalg.contract indexing_maps = [#left, #right_turned, #out]
      ins(%d_h, %w1 : !matrix, !matrix) outs(%narrow : !matrix) -> !matrix
  %terms = arith.mulf %d_normed, %unit : !matrix
  %d_gains = linalg.reduce { arith.addf } ins(%terms : !matrix) outs(%per_column : !line) dimensions = [0]
  return %d_w1, %d_w2, %d_gains : !matrix, !matrix, !line
}
