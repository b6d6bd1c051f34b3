# Run glmnet or cv.glmnet once for each line of standard input; glmnet.py is the other end.
# Arrays travel as files of doubles in the folder given, outside the time that is reported.
suppressMessages(library(glmnet))
folder <- commandArgs(trailingOnly = TRUE)
doubles <- function(name) {
  file <- file.path(folder, name)
  readBin(file, "double", file.size(file) / 8)
}
say <- function(...) {
  cat(..., "\n")
  flush(stdout())
}

read_case <- function(d, loss, standardize, layout, method) {
  x <- matrix(doubles("X"), d)
  y <- matrix(doubles("Y"), d)
  if (layout == "sparse") x <- Matrix::Matrix(x, sparse = TRUE)
  family <- switch(loss,
    squared = list(y = y, family = "mgaussian"),
    logistic = list(y = cbind(1 - y, y), family = "binomial", type.logistic = method),
    multinomial = list(y = y, family = "multinomial", type.multinomial = "grouped")
  )
  folds <- if (length(foldid <- doubles("folds"))) list(foldid = foldid)
  # By name, since glmnet keeps its call, and would otherwise carry X in it.
  design <<- x
  c(list(x = quote(design), lambda = doubles("lams"), standardize = standardize), family, folds)
}

fit_path <- function(case, thresh) {
  glmnet.control(factory = TRUE)
  if (!is.na(thresh)) {
    glmnet.control(fdev = 0, devmax = 1)
    case <- c(case, thresh = thresh, maxit = 1e9)
  }
  has_folds <- !is.null(case$foldid)
  say("started")
  cpu <- proc.time()
  wall <- Sys.time()
  fit <- suppressWarnings(do.call(if (has_folds) cv.glmnet else glmnet, case))
  wall <- as.numeric(Sys.time() - wall, units = "secs")
  cpu <- sum((proc.time() - cpu)[1:2])
  say(wall, cpu)
  if (has_folds) {
    writeBin(as.vector(fit$cvm), file.path(folder, "errors"))
    fit <- fit$glmnet.fit
  }
  beta <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  writeBin(unlist(lapply(beta, as.vector), use.names = FALSE), file.path(folder, "thetas"))
  say("written")
}

requests <- file("stdin", "r")
while (length(words <- scan(requests, "", nlines = 1, quiet = TRUE))) {
  switch(words[1],
    version = say(as.character(packageVersion("glmnet"))),
    read = {
      case <- read_case(as.integer(words[2]), words[3], as.logical(words[4]), words[5], words[6])
      say("read")
    },
    fit = fit_path(case, as.numeric(words[2]))
  )
}
