# The saturable model of awkward_loads.py, fitted by FOCEi from the same guesses.
# It reads the table from standard input, and prints the estimates and then the processor's seconds.
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)

saturable <- function() {
  ini({
    log.ka <- log(1)
    log.vm <- log(2)
    log.km <- log(2)
    eta.ka ~ 0.04
    eta.vm ~ 0.04
    error <- 0.5
  })
  model({
    ka <- exp(log.ka + eta.ka)
    vm <- exp(log.vm + eta.vm)
    km <- exp(log.km)
    d/dt(gut) <- -ka * gut
    d/dt(conc) <- ka * gut - vm * conc / (km + conc)
    conc ~ add(error)
  })
}

measured <- cbind(read.csv(file("stdin")), AMT = 0, EVID = 0)
rows <- rbind(data.frame(ID = unique(measured$ID), TIME = 0, DV = NA, AMT = 10, EVID = 1), measured)
rows <- rows[order(rows$ID, rows$TIME), ]
fit <- function(rows) nlmixr2(saturable, rows, "focei", foceiControl(print = 0, calcTables = FALSE))

invisible(fit(rows[rows$ID <= 10, ]))  # compiles the model
spent <- system.time(result <- fit(rows))
cat(exp(result$theta[1:3]), "\n", spent[["user.self"]] + spent[["sys.self"]], "\n")
