// y = (x - max) - log(sum(exp(x - max))) along each row, in named ops.
!matrix = tensor<?x?xf32>
!column = tensor<?xf32>
func.func @log_softmax(%x: !matrix) -> !matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %minus_inf = arith.constant 0xFF800000 : f32
  %rows = tensor.dim %x, %c0 : !matrix
  %n = tensor.dim %x, %c1 : !matrix
  %matrix = tensor.empty(%rows, %n) : !matrix
  %column = tensor.empty(%rows) : !column

  %lowest = linalg.fill ins(%minus_inf : f32) outs(%column : !column) -> !column
  %max = linalg.reduce { arith.maximumf } ins(%x : !matrix) outs(%lowest : !column) dimensions = [1]
  %maxes = linalg.broadcast ins(%max : !column) outs(%matrix : !matrix) dimensions = [1]
  %shifted = linalg.sub ins(%x, %maxes : !matrix, !matrix) outs(%matrix : !matrix) -> !matrix

  %exp = linalg.exp ins(%shifted : !matrix) outs(%matrix : !matrix) -> !matrix
  %zeros = linalg.fill ins(%zero : f32) outs(%column : !column) -> !column
  %sum = linalg.reduce { arith.addf } ins(%exp : !matrix) outs(%zeros : !column) dimensions = [1]
  %log = linalg.log ins(%sum : !column) outs(%column : !column) -> !column
  %logs = linalg.broadcast ins(%log : !column) outs(%matrix : !matrix) dimensions = [1]
  %y = linalg.sub ins(%shifted, %logs : !matrix, !matrix) outs(%matrix : !matrix) -> !matrix
  return %y : !matrix
}
