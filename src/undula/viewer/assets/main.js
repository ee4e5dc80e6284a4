import { addBasicCommands } from "./basic_commands.js";
import { startCommands } from "./commands.js";
import { startDrawing } from "./shapes.js";
import { startEditing } from "./edits.js";
import { startExamples } from "./examples.js";
import { startLoader } from "./loader.js";
import { $, warn } from "./dom.js";
import { startMending } from "./mending.js";
import { startPanels } from "./panels.js";
import { startPlate } from "./plate.js";
import { startPlayer } from "./player.js";
import { startRecordings } from "./recordings.js";
import { startRegions } from "./regions.js";
import { startReview } from "./review.js";
import { redrawScene, startScene } from "./scene.js";
import { startStatus } from "./status.js";
import { startPrefetch } from "./prefetch.js";
import { startTimeline } from "./timeline.js";
import { startTools } from "./tools.js";

// The app serves this page in a folder of a study's page.
if (location.pathname.endsWith("/viewer/"))
  Object.assign($("home"), { href: "../#review", textContent: "← Study", hidden: false });

// Prefetching starts first, so that it has dropped the last recording's frames before others react.
startPrefetch(redrawScene);
startLoader();
startStatus();
startScene();
startTimeline();
startPlayer();
startTools();
addBasicCommands();
startReview();
startMending();
startExamples();
startDrawing();
startRegions();
startEditing();
startPanels();
startPlate();
startCommands(); // after every part that adds a command or a tool
startRecordings().catch(warn);
